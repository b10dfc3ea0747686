"""The built-in checks. Each is `f(population, order, settings) -> {table name: DataFrame}`."""
