# `make docs` builds the manual into site/. The navigation comes from docs/index.md.
site_name: Realward
strict: true
use_directory_urls: false     # so that the pages also open as files
exclude_docs: |
  *.py
  __pycache__/
  runs/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false                 # web fonts would need the internet
  features: [content.code.copy, navigation.footer, navigation.prune]
extra_css: [hooks/site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # as GitHub's

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., hardware, sim, policies, ros2_ws/src/realward_ros]
          options:
            docstring_style: null
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false

hooks:                        # in this order: each also sees the pages that those before it add
  - docs/hooks/notebooks.py
  - docs/hooks/config_reference.py
  - docs/hooks/api_reference.py
  - docs/hooks/checkout_links.py
  - docs/hooks/navigation.py
