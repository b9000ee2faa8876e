"""A backuper's checkpoints.

checkpoints   saves tags and loads them, with all ranks
loading       decides what a load takes from a checkpoint
names         finds tensors in a checkpoint by their names alone
staging       reads this rank's shares from the files into a tag
patterns      says how a tensor that the run does not have yet is sharded and wrapped
"""
