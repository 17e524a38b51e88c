"""Plans: a request on a graph, prepared once and run many times."""
