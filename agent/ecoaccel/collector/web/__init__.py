"""The collector over HTTP: routes for agents, and pages for people."""
