name: novel_views
type: novel_views.NovelViews
options:
  weight: 0.002
