"""What a live service needs beyond a ranking: pages, facets, deadlines, experiments and logs."""
