<!-- A SCARA arm: two links turn in a plane, and a quill lowers and turns a gripper that always points down. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>

  <default>
    <!-- Only the hand can reach anything, so only it collides, and not with itself. -->
    <geom contype="0" conaffinity="0" density="300" rgba="0.93 0.93 0.9 1"/>
    <joint axis="0 0 1" armature="0.01"/>
    <default class="dark">
      <geom rgba="0.2 0.22 0.26 1"/>
      <default class="hand">
        <geom type="box" contype="2" conaffinity="1" condim="4" friction="1.5 0.02" solref="0.01 1"/>
        <joint type="slide" range="0 0.04" damping="10" armature="0.1"/>
      </default>
    </default>
  </default>

  <worldbody>
    <body name="base">
      <camera name="front" pos="0.85 -0.45 0.5" xyaxes="0.6 0.8 0 -0.35 0.26 0.9" fovy="42"/>
      <geom class="dark" type="capsule" fromto="0 0 0 0 0 0.03" size="0.055"/>
      <geom type="capsule" fromto="0 0 0 0 0 0.32" size="0.038"/>
      <body name="upper_arm" pos="0 0 0.34">
        <joint name="shoulder" range="-2.2 1.2"/>
        <geom type="capsule" fromto="0 0 0 0.25 0 0" size="0.03" rgba="0.95 0.6 0.15 1"/>
        <geom class="dark" type="sphere" size="0.044"/>
        <body name="forearm" pos="0.25 0 -0.045">
          <joint name="elbow" range="0.2 2.6"/>
          <geom class="dark" type="capsule" fromto="0 0 0 0 0 0.045" size="0.033"/>
          <geom type="capsule" fromto="0 0 0 0.22 0 0" size="0.025" rgba="0.95 0.6 0.15 1"/>
          <!-- The slide's position is the height of the tip above the base. -->
          <body name="hand" pos="0.22 0 -0.295" gravcomp="1">
            <joint name="lift" type="slide" range="0.012 0.2" armature="0.5"/>
            <joint name="wrist"/>
            <geom type="capsule" fromto="0 0 0.06 0 0 0.32" size="0.01"/>
            <geom class="hand" name="palm" pos="0 0 0.05" size="0.016 0.052 0.01"/>
            <site name="tip" size="0.004" rgba="0 0 0 0"/>
            <body name="left_finger" gravcomp="1">
              <joint class="hand" name="left" axis="0 1 0"/>
              <geom class="hand" name="left_pad" pos="0 0.005 0.016" size="0.012 0.005 0.026"/>
            </body>
            <body name="right_finger" gravcomp="1">
              <joint class="hand" name="right" axis="0 -1 0"/>
              <geom class="hand" name="right_pad" pos="0 -0.005 0.016" size="0.012 0.005 0.026"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <equality>
    <joint joint1="left" joint2="right" solref="0.01 1"/>
  </equality>

  <actuator>
    <velocity name="shoulder" joint="shoulder" kv="10" ctrlrange="-1.5 1.5" forcerange="-6 6"/>
    <velocity name="elbow" joint="elbow" kv="4" ctrlrange="-2 2" forcerange="-3 3"/>
    <velocity name="lift" joint="lift" kv="100" ctrlrange="-0.3 0.3" forcerange="-10 10"/>
    <velocity name="wrist" joint="wrist" kv="0.6" ctrlrange="-3 3" forcerange="-1 1"/>
    <position name="opening" joint="left" kp="400" ctrlrange="0 0.04"/>
  </actuator>
</mujoco>
