site_name: lp-jax
theme:
  name: readthedocs
  highlightjs: false
extra_css: [wide.css]
use_directory_urls: false
exclude_docs: "*.py"
hooks: [docs/generate.py]
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            docstring_section_style: list
            docstring_options: { warn_missing_types: false, returns_multiple_items: false, returns_named_value: false }
nav:
  - Home: index.md
  - results.md
  - Guides: [test-your-attack.md, test-your-defence.md, audit.md]
  - Manual: [tutorial.md, protocol.md, attacks.md, beyond.md, defences.md, data.md, sweeps.md, performance.md]
  - API:
      [api.md, api/lp.md, api/attacks.md, api/victims.md, api/surrogates.md, api/assurance.md, api/models.md,
       api/graph.md, api/registry.md, api/results.md]
  - Project: [architecture.md, changelog.md]
