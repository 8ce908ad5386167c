site_name: deciban
site_description: A probabilistic search engine for Python
use_directory_urls: false  # The built site also works from the file system.

theme:
  name: material
  font: false  # The theme would load its fonts from another host.
  features: [content.code.copy, navigation.footer, navigation.sections]

hooks: [mkdocs_hooks.py]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            # Docstrings list the keywords that `**options` accepts, which are not in the signature.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - index.md
  - Guides:
      - guides/application-search.md
      - guides/language-model-context.md
      - guides/experiments.md
      - guides/literature-screening.md
      - guides/scaling.md
      - guides/from-bm25s.md
      - guides/from-indri.md
      - guides/probability-tutorial.md
  - Concepts:
      - concepts/ranking.md
      - concepts/scoring-models.md
      - concepts/feedback.md
      - concepts/judgments.md
      - concepts/term-dependence.md
      - concepts/recall-estimation.md
      - concepts/text-analysis.md
      - concepts/embeddings.md
      - concepts/updates.md
      - concepts/sharding.md
  - Reference:
      - reference/python-api.md
      - reference/searching.md
      - reference/query-syntax.md
      - reference/commands.md
      - reference/http-api.md
      - reference/sources.md
      - reference/judgment-files.md
      - reference/evaluation.md
      - reference/probability.md
      - reference/integrations.md
      - reference/limits.md
      - reference/speed.md
      - reference/index-format.md
