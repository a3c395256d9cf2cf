name: refresh baselines
on:
  workflow_dispatch:
    inputs:
      profile:
        type: choice
        options: [quick, smoke]
permissions:
  contents: write
  pull-requests: write
jobs:
  refresh:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: Record
        env:
          PROFILE: ${{ inputs.profile }}
        run: |
          sudo sysctl -w kernel.io_uring_disabled=0 || true
          python3 -m venv .venv && .venv/bin/pip install --quiet -e .
          .venv/bin/pytest --io-method=all --update-baselines --pgaio-profile="$PROFILE" \
            --pgaio-markdown="$RUNNER_TEMP/summary.md"
          cat "$RUNNER_TEMP/summary.md" >> "$GITHUB_STEP_SUMMARY"
      - name: Offer the change for review
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add baselines
          git diff --cached --quiet && exit 0
          git switch --create "baselines-$GITHUB_RUN_ID"
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --message="Refresh the baselines"
          git push --set-upstream origin HEAD
          gh pr create --base "$GITHUB_REF_NAME" --title "Refresh the baselines" --body-file "$RUNNER_TEMP/summary.md"
