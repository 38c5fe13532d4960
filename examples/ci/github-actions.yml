# Save as .github/workflows/models.yml, and set the three variables under `env`.
# A pull request that makes a model worse turns red, with the reason in the job summary.
# Make the first baseline on your own machine, and commit it with this file:
#   bayeswf run models/workflow.yaml --out run && cp run/results.json models/baseline.json
# To accept a change, do the same; or, once this file is on the default branch, run it by hand on the change's branch.
name: models

on:
  pull_request:
  merge_group:
  push:
    branches: [main]  # fills the cache that pull requests start from
  workflow_dispatch:

permissions:
  contents: read

env:
  # Your clone of bayeswf, at a fixed commit; or a path in this repository, such as ./vendor/bayeswf.
  BAYESWF_SOURCE: git+https://git.example.com/your-team/bayeswf.git@COMMIT
  WORKFLOW: models/workflow.yaml
  BASELINE: models/baseline.json
  BAYESWF_CACHE_DIR: ${{ github.workspace }}/.bayeswf-cache

jobs:
  gate:  # it runs on every event, because GitHub takes a skipped job for a required check that passed
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install "$BAYESWF_SOURCE"
      - uses: actions/cache/restore@v5
        with:
          path: .bayeswf-cache
          key: bayeswf-${{ runner.os }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: bayeswf-${{ runner.os }}-
      - name: Fit the models and hold them against the baseline
        run: bayeswf run "$WORKFLOW" --baseline "$BASELINE" --out run --format markdown >> "$GITHUB_STEP_SUMMARY"
      - if: always()  # the fits of a red run are worth keeping too
        uses: actions/cache/save@v5
        with:
          path: .bayeswf-cache
          key: bayeswf-${{ runner.os }}-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: results
          path: run/results.json
          if-no-files-found: ignore

  refresh-baseline:
    needs: gate  # for its cache
    if: ${{ !cancelled() && github.event_name == 'workflow_dispatch' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install "$BAYESWF_SOURCE"
      - uses: actions/cache/restore@v5
        with:
          path: .bayeswf-cache
          key: bayeswf-${{ runner.os }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: bayeswf-${{ runner.os }}-
      - name: Fit the models  # stops here if the run is unreliable or breaks one of its own rules
        run: bayeswf run "$WORKFLOW" --out run --format markdown >> "$GITHUB_STEP_SUMMARY"
      # GitHub starts no workflow for a push made with the job's own token: push again to have the gate run.
      - name: Commit the new baseline
        run: |
          cp run/results.json "$BASELINE"
          git add "$BASELINE"
          git config user.name "$GITHUB_ACTOR"
          git config user.email "$GITHUB_ACTOR@users.noreply.github.com"
          git diff --cached --quiet || git commit -m "Refresh the model baseline"
          git push
