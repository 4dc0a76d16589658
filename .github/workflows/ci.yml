name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  tox:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.15", environments: "tests,slow,lint,types,browser" }
          - { python: "3.14", environments: "oldest,planted" }
          - { python: "3.14", environments: frameworks } # TensorFlow has no build for 3.15
          - { python: "3.14", environments: oldest-frameworks }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install tox
      - run: tox -e ${{ matrix.environments }}
