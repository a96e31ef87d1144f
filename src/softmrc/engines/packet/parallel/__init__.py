"""One run on several processes, through MPI."""
