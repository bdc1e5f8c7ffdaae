site_name: hoerl
site_description: Regularized estimation, tuned and certified
theme:
  name: readthedocs
  highlightjs: false

nav:
  - index.md
  - tutorial.md
  - conventions.md
  - coming-from.md
  - Models:
      - linear.md
      - losses.md
      - quantiles.md
      - penalties.md
      - kernels.md
      - splines.md
      - densities.md
      - selectors.md
  - Using them:
      - tuning.md
      - reports.md
      - command-line.md
      - model-files.md
      - large-data.md
  - Reference:
      - api.md
      - benchmarks.md
      - architecture.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false
            filters: ["!^_"]
            heading_level: 3
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
