# shellcheck shell=bash
# librdmacm's cmtime, with 10,000 connections open at once.

figure cm_setup k/s cm_connection_rate 10000

row cm-connections cm_setup - at-least 10
