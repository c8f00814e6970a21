name: napari-panda
display_name: napari-panda
categories: [Annotation, IO]
contributions:
  commands:
    - id: napari-panda.read
      title: Open a whole-slide image
      python_name: napari_panda.viewer.reader:get_reader
    - id: napari-panda.sample
      title: Open the synthetic biopsy
      python_name: napari_panda.viewer.reader:read_sample
    - id: napari-panda.panel
      title: Prostate grading
      python_name: napari_panda.viewer.panel:GradingPanel
  readers:
    - command: napari-panda.read
      filename_patterns:
        ["*.svs", "*.avs", "*.tif", "*.tiff", "*.ndpi", "*.mrxs", "*.scn", "*.bif", "*.czi", "*.vms", "*.vmu", "*.svslide", "*.dcm",
         "*.btf", "*.tf2", "*.tf8", "*.qptiff", "*.zarr"]
      accepts_directories: true
  sample_data:
    - command: napari-panda.sample
      key: synthetic_biopsy
      display_name: Synthetic prostate biopsy
  widgets:
    - command: napari-panda.panel
      display_name: Prostate grading
