# Measures newly published files, and proposes the result as a pull request.
# The repository's settings must allow GitHub Actions to create pull requests.
name: database

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency: database

jobs:
  measure:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        folder: [measured, measured-conda]
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      # Editable, so that the build starts from this checkout's database and adds to it.
      - run: pip install --editable .
      - name: Measure what the database lacks
        timeout-minutes: 300
        run: >-
          cudaresolve db build --shard ${{ matrix.shard }}/4
          ${{ matrix.folder == 'measured-conda' && '--conda' || '' }}
      # Each file is saved as it is measured, so a shard that failed still has something to give.
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.folder }}.${{ matrix.shard }}
          path: index_data/${{ matrix.folder }}
          retention-days: 7

  propose:
    needs: measure
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: pip install --editable ".[test]"
      - uses: actions/download-artifact@v7
        with:
          path: ${{ runner.temp }}/shards
      - name: Join the shards, and regenerate the support page
        run: |
          shopt -s nullglob
          for shard in "$RUNNER_TEMP"/shards/measured.*; do
            cudaresolve db build --merge "$shard"
          done
          for shard in "$RUNNER_TEMP"/shards/measured-conda.*; do
            cudaresolve db build --conda --merge "$shard"
          done
          python tools/support_page.py
      - name: Open the pull request, or bring it up to date
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: database-update
          RUN: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
        run: |
          git add index_data docs/support.md docs/support.svg
          if git diff --cached --quiet; then
            echo "Nothing new was measured."
            exit 0
          fi
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          git commit --message "Measure newly published files"
          gh auth setup-git
          git push --force origin "HEAD:refs/heads/$BRANCH"
          if [ "$(gh pr list --head "$BRANCH" --json number --jq length)" = 0 ]; then
            gh pr create --head "$BRANCH" --base "$GITHUB_REF_NAME" \
              --title "Measure newly published files" \
              --body "docs/support.md shows what changed. The measurements and tests ran in $RUN"
          fi
      # A pull request opened with the workflow's own token starts no other workflow.
      - name: Test with the new database
        run: python -m pytest -n auto -m "not live"
