site_name: abn-drift
strict: true
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]
exclude_docs: |
  *.py
  __pycache__/

# With `strict`, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # Pygments colours the code, so that the site loads nothing from other hosts.
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Get started:
      - tutorial-model.md
      - tutorial-camera.md
      - concepts.md
      - choosing.md
      - alibi-detect.md
      - troubleshooting.md
  - Test images:
      - guide.md
      - streams.md
      - cli.md
      - models.md
      - inputs.md
      - feeds.md
  - Act on an alarm:
      - causes.md
      - content.md
      - readings.md
      - explanations.md
      - attention.md
      - accepting.md
  - Watch cameras:
      - watching.md
      - sources.md
      - config.md
      - page.md
      - operating.md
  - Production:
      - recipes.md
      - saving.md
      - serving.md
      - scaling.md
  - Figures:
      - figures/README.md
      - figures/cameras.md
      - figures/content.md
      - figures/explanations.md
      - figures/models.md
      - figures/shuffled.md
      - figures/paper.md
      - figures/speed.md
  - Reference:
      - api.md
      - method.md
      - architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
