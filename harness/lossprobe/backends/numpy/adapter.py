from lossprobe.backends.adapter import Adapter

create = Adapter
