#!/usr/bin/env node
// kubectl finds this on PATH as `kubectl-handover`.
import { addConnectionOptions, addFleetCommands } from "./fleet/commands.ts";
import { newProgram, runProgram } from "./run-program.ts";

const program = newProgram("kubectl handover", "Shows and steers a handover fleet.");
// As with kubectl itself, these may come before or after the command.
addConnectionOptions(program.configureHelp({ showGlobalOptions: true }));
addFleetCommands(program);
await runProgram(program);
