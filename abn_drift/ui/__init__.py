"""`abn-drift ui`: the pages of `watch.pages`, served live. It needs the extra `ui`.

`server` listens, `access` decides who may see or press anything, and `app` has the routes.
"""
