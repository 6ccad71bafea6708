name: All tests

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  TORCH_INDEX: https://download.pytorch.org/whl/cpu  # The default build brings gigabytes of CUDA.

jobs:
  all-tests:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - name: Install what the site's slow tests paste into and compile with
        run: sudo apt-get update -qq && sudo apt-get install -y -qq zsh texlive-latex-recommended poppler-utils
      - name: Run every test, the slow ones too
        run: make test-all
