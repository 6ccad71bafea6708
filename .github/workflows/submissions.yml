name: Submissions

# The code comes from the base branch, and only the pull request's leaderboards/ folder is read, as data.
# This file itself comes from the pull request, so only a review protects it: see docs/submitting.md.
on:
  pull_request:

permissions:
  contents: read

jobs:
  submissions:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.base_ref }}
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install the base branch
        run: python -m pip install --constraint constraints.txt .
      - name: Take the entries as the merge would leave them
        env:
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
        run: |
          cp -r leaderboards "$RUNNER_TEMP/base"
          git fetch origin "$HEAD_SHA"
          merged=$(git merge-tree --write-tree HEAD "$HEAD_SHA")
          git restore --source "$merged" -- leaderboards
      - name: Check them, without running any
        run: sparse-envs verify --base "$RUNNER_TEMP/base"
