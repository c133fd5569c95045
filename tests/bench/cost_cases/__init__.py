"""The cases of tests/bench/costs. Importing a module of cases adds them to `measure.CASES`."""
