"""`tensorlet serve` under load: its speed in `__main__`, and changes of version in `soak`."""
