<?xml version="1.0"?>
<!-- A boom that turns and lifts. Its names would run as script if a page took them for markup. -->
<robot name="&lt;img src=x onerror=alert(1)&gt;">
  <link name="floor"/>
  <link name="column">
    <visual><origin xyz="0 0 0.25"/><geometry><cylinder radius="0.08" length="0.5"/></geometry></visual>
  </link>
  <link name="boom">
    <visual><origin xyz="0.3 0 0"/><geometry><box size="0.6 0.1 0.1"/></geometry></visual>
  </link>
  <joint name="turn" type="revolute">
    <parent link="floor"/><child link="column"/><axis xyz="0 0 1"/>
    <limit lower="-6" upper="6" velocity="0.8" effort="1"/>
  </joint>
  <joint name="&lt;b&gt;lift" type="prismatic">
    <parent link="column"/><child link="boom"/><origin xyz="0 0 0.5"/><axis xyz="0 0 1"/>
    <limit lower="-5" upper="5" velocity="0.5" effort="1"/>
  </joint>
</robot>
