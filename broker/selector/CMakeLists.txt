tandemq_library(selector
  SOURCES like.c match.c parse.c scan.c
  LINKS common m)
