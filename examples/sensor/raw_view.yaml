name: raw_view
type: raw_view.RawView
options:
  view_size: 7
