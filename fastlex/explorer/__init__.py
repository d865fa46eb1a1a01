"""The page of `fastlex explore`. Only server.py, widgets.py and *_view.py import Panel or Bokeh."""
