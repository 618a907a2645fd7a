"""Write chains in CosmoSIS's formats, without ever losing an earlier one."""
