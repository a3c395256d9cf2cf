# Reusable: gates a PostgreSQL branch against its merge base. See docs/ci.md.
name: gate
on:
  workflow_call:
    inputs:
      repository:
        description: The PostgreSQL repository; by default the caller's.
        type: string
        default: ""
      ref:
        description: The branch, tag or commit; by default the one that triggered the caller.
        type: string
        default: ""
      upstream:
        type: string
        default: https://github.com/postgres/postgres.git
      base:
        type: string
        default: ""
      profile:
        type: string
        default: quick
      shards:
        description: How many runners share the gates.
        type: string
        default: "1"
      args:
        type: string
        default: ""
      search:
        description: Seconds for pgaio search, after the gates.
        type: string
        default: ""
    secrets:
      pgaio-token:
        description: A token that can read pytest-pgaio, if your copy of it is private.
        required: false
permissions:
  contents: read
jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      shards: ${{ steps.plan.outputs.shards }}
      commit: ${{ steps.checkout.outputs.commit }}
    steps:
      # Resolved once, so that every shard tests the same commit even if the branch moves.
      - id: checkout
        uses: actions/checkout@v5
        with:
          repository: ${{ inputs.repository || github.repository }}
          ref: ${{ inputs.ref }}
          sparse-checkout: .github
      - id: plan
        env:
          COUNT: ${{ inputs.shards }}
        run: |
          [[ $COUNT =~ ^[1-9][0-9]{0,2}$ ]] || { echo "shards must be a number from 1 to 256"; exit 1; }
          echo "shards=[$(seq -s, "$COUNT")]" >> "$GITHUB_OUTPUT"
  gates:
    needs: plan
    runs-on: ubuntu-24.04
    outputs:
      built-only: ${{ steps.gates.outputs.built-only }}
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    steps:
      - uses: actions/checkout@v5
        with:
          repository: ${{ inputs.repository || github.repository }}
          ref: ${{ needs.plan.outputs.commit }}
          path: postgresql
      # Through JSON, because actionlint does not know these two properties of `job`.
      - uses: actions/checkout@v5
        with:
          repository: ${{ fromJSON(toJSON(job)).workflow_repository }}
          ref: ${{ fromJSON(toJSON(job)).workflow_sha }}
          token: ${{ secrets.pgaio-token || github.token }}
          path: pytest-pgaio
          persist-credentials: false
      - id: gates
        uses: ./pytest-pgaio
        with:
          source: postgresql
          upstream: ${{ inputs.upstream }}
          base: ${{ inputs.base }}
          profile: ${{ inputs.profile }}
          shard: ${{ matrix.shard }}/${{ inputs.shards }}
          args: ${{ inputs.args }}
          search: ${{ inputs.search }}
          artifact: ${{ inputs.shards == '1' && 'pgaio-results' || format('pgaio-shard-{0}', matrix.shard) }}
          # A ref that was asked for by name must hold a patch.
          warm-cache: ${{ inputs.ref && 'false' || '' }}
          # Code from elsewhere must not leave a build for the caller's own branches to restore.
          cache: ${{ (inputs.repository || inputs.ref) && 'restore' || 'auto' }}
  merge:
    needs: gates
    if: ${{ !cancelled() && inputs.shards != '1' && needs.gates.outputs.built-only != 'true' }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          repository: ${{ fromJSON(toJSON(job)).workflow_repository }}
          ref: ${{ fromJSON(toJSON(job)).workflow_sha }}
          token: ${{ secrets.pgaio-token || github.token }}
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          pattern: pgaio-shard-*
          path: shards
      - run: |
          python3 -m venv .venv && .venv/bin/pip install --quiet .
          shopt -s globstar  # A lone artifact gets no folder of its own.
          .venv/bin/pgaio merge shards/**/run.json --github --json merged/run.json --html merged/report.html
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: pgaio-results
          path: merged
