"""Reports: recordings boiled down to charts, as one page or as figures."""
