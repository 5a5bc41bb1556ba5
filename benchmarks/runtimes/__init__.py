"""The other runtimes that plumb is measured beside: a module for each, as `Peer` describes it."""
