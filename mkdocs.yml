site_name: Credibly
use_directory_urls: false
theme:
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences, {toc: {permalink: true, toc_depth: 3}}]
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
  - Estimate an effect:
      - formulas.md
      - effects.md
      - targets.md
      - survival.md
      - time.md
      - priors.md
      - other-packages.md
  - Predict:
      - choosing-a-model.md
      - sparse-models.md
      - networks.md
  - Forecast:
      - forecasts.md
  - Judge a model:
      - diagnostics.md
      - comparing-models.md
  - Work with files:
      - command-line.md
      - input-files.md
      - scale.md
  - Look it up:
      - api.md
      - sampled-linear-models.md
      - maths.md
      - model-file.md
      - architecture.md
  - Benchmarks:
      - benchmarks/formulas.md
      - benchmarks/verdict.md
      - benchmarks/questions.md
      - benchmarks/forecasts.md
      - benchmarks/auto.md
      - benchmarks/networks.md
      - benchmarks/sampled.md
      - benchmarks/linear-and-files.md
