# Copy to .github/workflows/streams.yml, and edit the two steps marked EDIT.
name: Streams

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      # EDIT: stream-harness is not on PyPI. Give the path of your copy of it, or its
      # repository as git+https://HOST/OWNER/stream-harness@COMMIT.
      - name: Install stream-harness
        run: pip install ./vendor/stream-harness

      # EDIT: install and start your own server.
      - name: Start the server
        run: |
          pip install "langgraph-cli[inmem]" .
          langgraph dev --host 127.0.0.1 --port 2024 --no-browser --no-reload >server.log 2>&1 &
          curl --silent --fail --retry 60 --retry-delay 1 --retry-all-errors http://127.0.0.1:2024/ok

      # Write the known failures once, with --write-known, and commit the file.
      - name: Run the gate
        run: >-
          stream-harness run --target-url http://127.0.0.1:2024
          --known known-failures.yaml
          --markdown "$GITHUB_STEP_SUMMARY"
          --html reports/streams.html --junit reports/streams.xml --json reports/streams.json

      - name: Keep the reports and traces
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: stream-reports
          path: reports/
