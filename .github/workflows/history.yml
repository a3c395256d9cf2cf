# Measures PostgreSQL's master every night, keeps the records and publishes their history.
# See docs/history.md.
name: history
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: history
jobs:
  # PostgreSQL's code runs only in this job, which cannot write.
  measure:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          repository: postgres/postgres
          ref: master
          path: postgresql
          # Every commit, without its files, so that the record knows its commit's place.
          fetch-depth: 0
          filter: tree:0
      - uses: actions/checkout@v5
        with:
          path: pytest-pgaio
          persist-credentials: false
      - uses: ./pytest-pgaio
        with:
          source: postgresql
          base: none
          # Any job of this branch can write its cache, and `gate any branch` runs strangers' code.
          cache: none
          # This takes enough pairs for a ratio that is worth remembering.
          args: --update-baselines
  publish:
    needs: measure
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v5
      - run: python3 -m venv .venv && .venv/bin/pip install --quiet .
      - uses: actions/download-artifact@v7
        with:
          name: pgaio-results
          path: ${{ runner.temp }}/results
      - id: keep
        name: Keep the record on the branch pgaio-records
        run: |
          .venv/bin/pgaio report "$RUNNER_TEMP/results/run.json" > /dev/null  # A damaged one stops here.
          git worktree add --quiet --detach records
          cd records
          kept=$(git ls-remote --heads origin refs/heads/pgaio-records)
          if [ -n "$kept" ]; then
            git fetch --quiet --depth=1 origin pgaio-records
            git switch --quiet --detach FETCH_HEAD
          else
            git switch --quiet --orphan pgaio-records
          fi
          cp "$RUNNER_TEMP/results/run.json" "$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT.json"
          git add .
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --quiet --message="Keep the record of run $GITHUB_RUN_ID"
          git push --quiet origin HEAD:refs/heads/pgaio-records
      - id: history
        name: Look for steps and drift
        run: |
          touch records/accepted.txt
          code=0
          .venv/bin/pgaio history records --accepted records/accepted.txt -o site/index.html || code=$?
          echo "code=$code" >> "$GITHUB_OUTPUT"
          # A regression is published before it fails the job; 10 means too few records so far.
          [[ $code =~ ^(0|1|10)$ ]]
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site
      - id: deploy
        uses: actions/deploy-pages@v5
      - if: steps.history.outputs.code == '1'
        run: |
          echo "::error title=pytest-pgaio::master has a step or a drift that nobody has accepted"
          exit 1
