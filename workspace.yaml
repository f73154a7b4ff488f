load_from:
  - python_module:
      module_name: knowledge_pipeline.definitions
      location_name: knowledge-pipeline
