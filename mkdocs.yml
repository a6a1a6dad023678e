site_name: catengine
site_description: Computer adaptive testing of clinical questionnaires
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: |
  examples/node_modules/
  examples/package*.json
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start: index.md
  - workbench.md
  - Tutorials:
      - For researchers: tutorial-research.md
      - For clinics: tutorial-clinic.md
  - Analysis:
      - calibrate.md
      - simulate.md
      - design.md
      - blueprints.md
      - learning.md
      - scores.md
      - domains.md
      - validate.md
      - studies.md
  - Giving tests:
      - scorecards.md
      - embed.md
      - clinic.md
      - monitoring.md
      - fhir.md
      - deploy.md
      - security.md
  - Reference:
      - glossary.md
      - formats.md
      - checks.md
      - api.md
      - methods.md
      - from-r.md
      - benchmarks.md
      - architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            heading_level: 3
            members: false
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
