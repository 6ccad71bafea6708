name: Pages

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0  # An entry's page shows the default settings of its pinned commit.
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: make site REPOSITORY_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
        env:
          TORCH_INDEX: https://download.pytorch.org/whl/cpu  # The default build brings gigabytes of CUDA.
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site

  deploy:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
