tandemq_library(selector
  SOURCES core/selector_match.c core/selector_parse.c core/selector_scan.c
  LINKS common m)
