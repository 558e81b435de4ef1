# Stands in for `vivado -mode batch -source FILE`, and fails as Vivado does, with its messages. It appends each
# command to commands.log, one word to a tab. mock.tcl, above the build's folder, sets what the design is like:
#   rams_per_entry, routes_up_to (entries), path_ns, phys_opt_ns (gained after routing), hold_fails,
#   synthesis_error, version, and hwh (a file).
source ../mock.tcl
set log [open commands.log a]
set stage closed
proc record {args} {puts $::log [join $args \t]; flush $::log}
proc fail {command message} {
    puts "ERROR: $message"
    error "ERROR: \[Common 17-39\] '$command' failed due to earlier errors."
}
proc require {command args} {
    if {$::stage ni $args} {fail $command "$command cannot be run on a design that is $::stage"}
}
proc write {path text} {
    file mkdir [file dirname $path]
    set file [open $path w]
    puts $file $text
    close $file
}

foreach command {
    update_compile_order create_bd_design connect_bd_intf_net connect_bd_net make_bd_intf_pins_external
    assign_bd_address validate_bd_design save_bd_design make_wrapper current_fileset set_input_jitter
} {
    proc $command args "record $command {*}\$args"
}
foreach command {
    get_bd_cells get_bd_pins get_bd_intf_pins get_bd_addr_spaces get_bd_addr_segs get_files get_runs get_pins
} {
    proc $command name {return $name}
}
proc version option {return $::version}
proc current_design {} {return design}
proc get_timing_paths option {return path}
proc get_clocks name {
    require get_clocks synthesised routed
    expr {$name eq ($::ultrascale ? "clk_pl_0" : "clk_fpga_0") ? $name : ""}
}

proc create_project args {
    require create_project closed
    record create_project {*}$args
    file delete -force project
    set ::ultrascale [expr {![string match xc7* [lindex $args end]]}]
    set ::stage empty
}
proc close_project {} {set ::stage closed}

proc add_files {option path} {
    if {$path eq ""} return
    set file [open $path]
    if {![regexp {entries=(\d+)} [gets $file] -> ::entries]} {set ::entries 1}
    close $file
}

proc create_bd_cell args {
    record create_bd_cell {*}$args
    set ours [expr {$::version < 2023 ? 3.4 : 3.5}]
    if {[regexp {zynq_ultra_ps_e:(.*)} [lindex $args 3] -> asked] && $asked ne $ours} {
        fail create_bd_cell "\[BD 5-390\] IP definition not found for VLNV: [lindex $args 3]"
    }
}

proc set_property {key value object} {
    if {$key ne "-dict"} {set value [list $key $value]}
    foreach {key setting} $value {record set_property $object $key $setting}
}

proc get_property {key object} {
    if {$object eq ""} {error "ERROR: \[Common 17-55\] 'get_property' expects at least one object."}
    switch $key {
        SLACK {return [slack]}
        PROGRESS {return [expr {$::synthesis_error eq "" ? "100%" : "0%"}]}
        INPUT_JITTER {return 0.21}
        SOURCE_PINS {return {PS_i/CLK[0]}}
    }
    error "unknown property $key"
}

proc launch_runs {run args} {
    record launch_runs $run $::entries
    write project/kaf.runs/system_core_0_synth_1/runme.log $::synthesis_error
    file mkdir project/kaf.gen/sources_1/bd/system/hw_handoff
    file copy $::hwh project/kaf.gen/sources_1/bd/system/hw_handoff/system.hwh
}
proc wait_on_run run {
    if {$::synthesis_error ne ""} {fail wait_on_runs "\[Vivado 12-13638\] Failed runs(s) : 'system_core_0_synth_1'"}
}

# Vivado's own PLL gives a clock that nobody asked for.
proc open_run run {
    require open_run empty
    set ::stage synthesised
    set ::period 16
    set ::gained 0
}
proc close_design {} {set ::stage empty}
proc create_clock {-name name -period period pins} {set ::period $period}

proc rams {} {expr {$::entries * $::rams_per_entry}}
proc report_utilization option {
    require report_utilization synthesised routed
    set site [expr {$::ultrascale ? "CLB" : "Slice"}]
    set luts [expr {$::stage eq "routed" ? "LUTs" : "LUTs*"}]
    set text "| Site Type | Used | Fixed | Prohibited | Available | Util% |\n"
    foreach {row used has} [list "$site $luts" 41000 53200 "  LUT as Logic" 39000 53200 \
            "$site Registers" 60000 106400 "Block RAM Tile" [rams] 140 "  RAMB18" 3 280 DSPs 205 220] {
        append text [format "| %-26s | %5s |     0 |          0 | %9d | %5.2f |\n" $row $used $has [expr {100.0 * $used / $has}]]
    }
    return $text
}

proc opt_design {} {require opt_design synthesised}
proc place_design {} {
    require place_design synthesised
    record place_design [expr {1000.0 / $::period}]
    if {[rams] > 140} {fail place_design "\[DRC UTLZ-1\] Resource utilization: RAMB36/FIFO over-utilized"}
    set ::stage placed
}
proc phys_opt_design args {
    require phys_opt_design placed routed
    if {$::stage eq "routed"} {set ::gained $::phys_opt_ns}
}
proc route_design {} {
    require route_design placed
    if {$::entries > $::routes_up_to} {fail route_design "\[Route 35-2\] Design is not legally routed."}
    set ::stage routed
}
proc report_route_status {option check} {expr {($check eq "ROUTED_FULLY") == ($::stage eq "routed")}}

proc slack {} {expr {$::period - $::path_ns + $::gained}}
proc report_timing_summary option {
    require report_timing_summary routed
    expr {[slack] < 0 || $::hold_fails ? "Timing constraints are not met." : "All user specified timing constraints are met."}
}

# Like Vivado, this writes a bitstream whether or not timing is met.
proc write_bitstream {option path} {
    require write_bitstream routed
    write $path "not a bitstream: $::entries entries, with a period of $::period ns"
}

source [lindex $argv end]
