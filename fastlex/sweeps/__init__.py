"""Computing a study's runs on threads or a Dask cluster. Start reading at sweep.py."""
