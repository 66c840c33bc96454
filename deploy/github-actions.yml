# Untested. Copy it to .github/workflows/, and set the variable BESTBEFORE_SOURCE to the git URL
# of bestbefore. A runner forgets its files, so the store must be Redis or Upstash.
name: freshness
on:
  schedule:
    - cron: "*/15 * * * *"
  workflow_dispatch:
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: pip install "bestbefore[redis] @ git+$SOURCE"
        env:
          SOURCE: ${{ vars.BESTBEFORE_SOURCE }}
      - run: bestbefore run --due --store "$STORE"; bestbefore check --store "$STORE"
        shell: bash {0}
        env:
          STORE: ${{ secrets.REDIS_URL }}
