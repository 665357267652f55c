"""Work in other processes: one crash-isolated worker, and one bounded, ordered map."""
