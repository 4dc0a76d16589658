"""Each library's own calls, named after the functions that they implement."""
