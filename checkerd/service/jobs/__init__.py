"""Works out the dashboard's data: how each job stands, on this node and on the others."""
