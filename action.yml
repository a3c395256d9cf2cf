name: pytest-pgaio
description: Build a PostgreSQL branch and its merge base, and gate asynchronous I/O between them.
inputs:
  source:
    description: The PostgreSQL checkout.
    default: .
  upstream:
    description: The repository that holds master and the stable branches.
    default: https://github.com/postgres/postgres.git
  base:
    description: The upstream branch to take the merge base with, or none. By default, the nearest.
    default: ""
  profile:
    description: smoke, quick or full.
    default: quick
  shard:
    description: I/N, to run one share of the gates.
    default: 1/1
  args:
    description: More options for pytest, quoted as in a shell.
    default: ""
  search:
    description: Seconds for a further pgaio search, on the first shard. By default, none.
    default: ""
  artifact:
    description: The name of the artifact with the record, the reports and the server logs.
    default: pgaio-results
  warm-cache:
    description: >-
      Whether a commit with no patch is built for the cache ("true") or is an error ("false").
      By default it is built on the default branch, whose cache alone new branches can restore.
    default: ""
  cache:
    description: >-
      "auto" restores the cache, and saves it after a push or pull request that had much to compile.
      "restore" never saves: use it for code from another repository. "none" does neither.
    default: auto
outputs:
  built-only:
    description: '"true" if the commit held no patch, and was only built for the cache.'
    value: ${{ steps.gates.outputs.built-only }}
runs:
  using: composite
  steps:
    - name: Install the build tools and pytest-pgaio
      shell: bash
      run: |
        admin=$([ "$(id -u)" = 0 ] || echo sudo)
        $admin apt-get update -qq
        $admin apt-get install -y -qq gcc meson ninja-build flex bison pkg-config perl liburing-dev python3-venv e2fsprogs
        python3 -m venv "$RUNNER_TEMP/pgaio-venv"
        "$RUNNER_TEMP/pgaio-venv/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Enable io_uring, FUSE and loop devices where the runner allows it
      shell: bash
      run: |
        admin=$([ "$(id -u)" = 0 ] || echo sudo)
        [ "$(sysctl -n kernel.io_uring_disabled)" = 0 ] || $admin sysctl -w kernel.io_uring_disabled=0 || true
        [ -e /dev/fuse ] && [ -e /dev/loop-control ] || $admin modprobe -a fuse loop || true
    - uses: actions/cache/restore@v5
      if: inputs.cache != 'none'
      with:
        path: ${{ runner.temp }}/pgaio-cache
        key: pgaio-${{ runner.os }}-${{ runner.arch }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: pgaio-${{ runner.os }}-${{ runner.arch }}-
    - name: Build both sides and check the patch
      id: gates
      shell: bash
      env:
        SOURCE: ${{ inputs.source }}
        UPSTREAM: ${{ inputs.upstream }}
        BASE: ${{ inputs.base }}
        PROFILE: ${{ inputs.profile }}
        SHARD: ${{ inputs.shard }}
        ARGS: ${{ inputs.args }}
        SEARCH: ${{ inputs.search }}
        WARM: ${{ inputs.warm-cache || github.ref_name == github.event.repository.default_branch }}
      run: |
        export PGAIO_CACHE="$RUNNER_TEMP/pgaio-cache" PGAIO_CACHE_LIMIT_MB=2000
        # The latency gates mount a disk. Only the commands for that go through sudo.
        if sudo --non-interactive true 2> /dev/null; then export PGAIO_SUDO=1; fi
        warm=()
        [ "$WARM" != true ] || warm=(--warm-cache)
        "$RUNNER_TEMP/pgaio-venv/bin/pgaio" ci "${warm[@]}" --source="$SOURCE" --upstream="$UPSTREAM" \
          --base="$BASE" --profile="$PROFILE" --shard="$SHARD" --args="$ARGS" \
          --search="$SEARCH" --output="$RUNNER_TEMP/pgaio-results"
    - uses: actions/cache/save@v5
      # Other events run in the default branch's scope, whoever's code they check out.
      if: >-
        always() && inputs.cache == 'auto' && startsWith(inputs.shard, '1/') &&
        contains(fromJSON('["push", "pull_request"]'), github.event_name) &&
        steps.gates.outputs.worth-saving == 'true'
      with:
        path: ${{ runner.temp }}/pgaio-cache
        key: pgaio-${{ runner.os }}-${{ runner.arch }}-${{ github.run_id }}-${{ github.run_attempt }}
    - uses: actions/upload-artifact@v6
      if: always() && steps.gates.outputs.built-only != 'true'
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/pgaio-results
