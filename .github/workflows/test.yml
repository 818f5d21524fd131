name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # The system that txbox is developed on, so the linters and servers are the same versions.
    container:
      image: debian:12
      options: --init --shm-size 1g
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: ./dev test
      - run: ./dev test --threads --quick
