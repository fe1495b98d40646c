# conda env create -f environment.yml      (from this folder)
name: interpretability-workbook
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint .constraints.txt
      - --editable .[lab,test]
