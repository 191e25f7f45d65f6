site_name: Credibly
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences, {toc: {permalink: true, toc_depth: 3}}]
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            filters: ["!^_"]
nav:
  - index.md
  - other-packages.md
  - Models:
      - choosing-a-model.md
      - formulas.md
      - targets.md
      - priors.md
      - sampled-linear-models.md
      - sparse-models.md
      - networks.md
  - Judging them:
      - diagnostics.md
      - comparing-models.md
  - Using them:
      - effects.md
      - input-files.md
      - command-line.md
      - scale.md
      - model-file.md
  - Reference:
      - maths.md
      - api.md
      - architecture.md
  - Benchmarks:
      - benchmarks/linear-and-files.md
      - benchmarks/sampled.md
      - benchmarks/formulas.md
      - benchmarks/verdict.md
      - benchmarks/questions.md
      - benchmarks/networks.md
      - benchmarks/auto.md
