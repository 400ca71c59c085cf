/* The parts of jobq.core. Each adds its functions to the table on top of the stack. */
#ifndef JOBQ_CORE_H
#define JOBQ_CORE_H

#include "compat.h"

void open_scalar(lua_State *L);
void open_scratch(lua_State *L);
void open_pack(lua_State *L);
void open_unpack(lua_State *L);
void open_options(lua_State *L);
void open_job(lua_State *L);
void open_details(lua_State *L);
void open_json(lua_State *L);
void open_command(lua_State *L);
void open_slice(lua_State *L);
void open_reader(lua_State *L);
void open_id(lua_State *L);
void open_hash(lua_State *L);
void open_socket(lua_State *L);
void open_lookup(lua_State *L);
void open_tls(lua_State *L);
void open_claims(lua_State *L);
void open_report(lua_State *L);
void open_remarks(lua_State *L);
void open_lifecycle(lua_State *L);
void open_signals(lua_State *L);
void open_runner(lua_State *L);
void open_traceback(lua_State *L);
void open_renewer(lua_State *L);
void open_watchdog(lua_State *L);
void open_crash(lua_State *L);
void open_timings(lua_State *L);
void open_program(lua_State *L);
void open_clock(lua_State *L);

__attribute__((visibility("default"))) int luaopen_jobq_core(lua_State *L);

#endif
