from lossprobe.candidates.arrays.adapter import Adapter

create = Adapter
