"""xarray subclasses whose `sel` refuses the former name of a renamed parameter.

`tolerance`, `method` and `drop` are keywords of `sel`, so `results.sel(tolerance=0.1)` selects
nothing and returns every point. No index sees such a call, so only `sel` itself can refuse it.
A dataset that has none of the renamed coordinates keeps xarray's own classes.
"""

from typing import Any

import xarray as xr

from fastlex.errors import FastlexError
from fastlex.storage.migration import NEW_TOLERANCE, OLD_TOLERANCE

COORDINATES_BY_KEYWORD = {OLD_TOLERANCE: NEW_TOLERANCE, "method": "method_", "drop": "drop_"}


def _check_keywords(coordinates: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Allow xarray's own uses, which need an indexer and, except for `drop`, a method name."""
    has_indexers = bool(args or kwargs.keys() - COORDINATES_BY_KEYWORD.keys())
    has_method = any(isinstance(value, str) for value in (kwargs.get("method"), *args[1:2]))
    for keyword, name in COORDINATES_BY_KEYWORD.items():
        is_valid = has_indexers and (has_method or keyword == "drop")
        if kwargs.get(keyword) is not None and name in coordinates and not is_valid:
            raise FastlexError(
                f"sel({keyword}={kwargs[keyword]!r}) would return every value of {name}, because "
                f"{keyword} is a keyword of xarray. Write {name}={kwargs[keyword]!r}."
            )


class ResultArray(xr.DataArray):
    __slots__ = ()

    def sel(self, *args: Any, **kwargs: Any) -> Any:
        _check_keywords(self.coords, args, kwargs)
        return super().sel(*args, **kwargs)


class ResultDataset(xr.Dataset):
    __slots__ = ()

    def sel(self, *args: Any, **kwargs: Any) -> Any:
        _check_keywords(self.coords, args, kwargs)
        return super().sel(*args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        if isinstance(item, xr.DataArray):
            item.__class__ = ResultArray  # a copy would not share assignments with the dataset
        return item


def choose_dataset_class(coordinates: dict[str, Any]) -> type[xr.Dataset]:
    return ResultDataset if coordinates.keys() & COORDINATES_BY_KEYWORD.values() else xr.Dataset
