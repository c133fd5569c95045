tandemq_library(selector
  SOURCES key.c like.c match.c parse.c scan.c
  LINKS common m)
