"""What lossprobe knows by name: functions, built-in candidates and libraries' own losses."""
